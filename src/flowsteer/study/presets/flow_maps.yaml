default: false
