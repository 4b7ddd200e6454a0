- properties:
    distance: {type: number, description: "k-means: to the nearest centre, whose number is the prediction"}
