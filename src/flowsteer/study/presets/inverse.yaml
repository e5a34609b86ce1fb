default: false

definitions:
  digits: {title: "scikit-learn's digits, 8 x 8", builtin: digits, size: 8, channels: 1, validation: 200, test: 300}
  fashion_mnist: {title: Fashion-MNIST, builtin: fashion_mnist, size: 28, channels: 1, validation: 5000}
