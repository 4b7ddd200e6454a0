- properties:
    coordinates: {type: array, items: {type: number}, description: "PCA: along the global components"}
    anomaly: {type: number, description: "PCA: the length of what they leave unexplained"}
