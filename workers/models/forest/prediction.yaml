- properties:
    reason:
      type: object
      properties:
        members:
          type: array
          description: Of a forest, each member's weight, and the probability that it gave the prediction
          items:
            type: object
            properties: {member: {type: string}, weight: {type: number}, probability: {type: number}}
        boosted_features:
          $ref: "#/components/schemas/Texts"
          description: Of a forest, the features by which its boosted trees most favour the prediction
