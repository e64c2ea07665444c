daemons:
  holdFor: [kube-system]
  evictFor: [logging]
  evictAfter: 45s
  minPriority: 1000
  holdExpected: 3m
  holdUnproven: 5s
  holdPending: 15m
  holdAfterEviction: 2m
  waitForWhole: 1m30s
  evictionsPerMinute: 5
  schedulers: [tabu-scheduler]
tabu:
  firstBan: 5s
  longestBan: 5m
  trial: 20s
  avoidAfterRejection: 2h
  avoidAfterEviction: 5m
  poisonNodes: 20
  blackHoleWorkloads: 4
  blackHoleWindow: 10m
  blackHolePercent: 5
cluster:
  leaseNamespace: scheduling
  leaseDuration: 30s
  watchTimeout: 1m
