"""Users' own circuits, lowered to gates and angles."""
