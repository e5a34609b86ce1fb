experiments:
  spiral:
    like: toy
    dataset: {task: "examples/own_methods.py:spiral", energy: "examples/own_methods.py:height"}
    couplings: [independent, "examples/own_methods.py:sliced"]
    guidance: [none, cov_g]
    projections: [none, es, "examples/own_methods.py:halfway"]
    grids: null
