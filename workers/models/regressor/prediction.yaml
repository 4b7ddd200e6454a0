- properties:
    low: {type: [number, "null"], description: "With a `target`: the low end of the prediction's interval"}
    high: {type: [number, "null"], description: "With a `target`: its high end"}
