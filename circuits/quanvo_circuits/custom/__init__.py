"""Users' own circuits: `spec` describes one as data, and `lowering` turns it into gates and angles."""
