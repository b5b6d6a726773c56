"""A VPC, EKS and pools of EC2 instances, with the `kubernetes` target on top."""
