"""What a job asks of a GPU: its operations and memory are counted, and a card's paces turn them into time."""
