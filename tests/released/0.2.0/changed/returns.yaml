id: returns
version: 1.0.0
outputs: [{name: returns, location: gold/returns}]
