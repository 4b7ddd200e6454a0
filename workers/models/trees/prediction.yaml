- properties:
    reason:
      type: object
      properties:
        path: {$ref: "#/components/schemas/Texts", description: The conditions that lead to the leaf}
        leaf: {type: object}
        tree: {type: integer, description: The tree that gave the prediction the most support}
        weight: {type: number, description: That tree's share of the vote}
