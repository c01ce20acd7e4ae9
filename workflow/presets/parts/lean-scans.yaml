# The lean network for single scans. Along rays and rings, it tells road from sidewalk better.
model:
  name: lean
  scanned_levels: null
  orders: [ray, ring]
  down: [[conv], [conv], [conv, scan], [conv, scan, conv], [conv, scan, conv], [conv, scan, conv]]
  up: [[conv], [conv], [scan, conv], [scan, conv], [scan, conv]]
