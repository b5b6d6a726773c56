config:
  rayform:target:
    kind: aws
    region: us-east-1
    eks:
      allow: [203.0.113.0/24]             # the addresses that the platform and the teams deploy from
    pools:
      l40s: {instanceType: g6e.4xlarge, provisioner: karpenter, nodes: {min: 0, max: 6}}
  rayform:teams:
    search:
      quota: {l40s: 4}
      roles: arn:aws:iam::111122223333:role/search-deploy
      policies: arn:aws:iam::111122223333:policy/search-data
    ads:
      quota: {l40s: 2}
      roles: arn:aws:iam::111122223333:role/ads-deploy
