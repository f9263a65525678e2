"""What the hip and cuda back ends share."""
