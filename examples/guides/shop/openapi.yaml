openapi: 3.0.3
info: {title: A made-up shop, version: "1"}
security: [{token: []}]
paths:
  /orders:
    get:
      operationId: listOrders
      summary: Lists orders.
      parameters:
        - {name: status, in: query, schema: {type: string, enum: [delivered, late]}}
      responses:
        "200":
          description: The orders.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Order"}}
  /orders/{id}:
    get:
      operationId: getOrder
      summary: Finds one order.
      parameters:
        - {name: id, in: path, required: true, schema: {type: integer}}
      responses:
        "200":
          description: The order.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Order"}
  /refunds:
    get:
      operationId: listRefunds
      summary: Lists the refunds that have been paid.
      responses:
        "200":
          description: The refunds.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Refund"}}
    post:
      operationId: createRefund
      summary: Pays money back for an order.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [order_id, amount]
              properties:
                order_id: {type: integer}
                amount: {type: number, description: In euros.}
      responses:
        "201":
          description: The refund.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Refund"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  schemas:
    Order:
      type: object
      required: [id, customer, status, total]
      properties:
        id: {type: integer}
        customer: {type: string}
        status: {type: string, enum: [delivered, late]}
        total: {type: number, description: In euros.}
    Refund:
      type: object
      required: [id, order_id, amount]
      properties:
        id: {type: string}
        order_id: {type: integer}
        amount: {type: number}
