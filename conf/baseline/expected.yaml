name: expected
