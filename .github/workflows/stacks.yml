# This repository's own stacks. They are only checked, until the variable RAYFORM_STACKS names some to deploy.
name: stacks

on:
  pull_request:
  push:
    branches: [main]
  schedule:
    - cron: 17 3 * * *
  workflow_dispatch:
    inputs:
      when-busy:
        description: Deploys what is behind, and does this if that would end running work. Leave it empty to look for drift.
        type: string

permissions: {}

jobs:
  stacks:
    uses: ./.github/workflows/rayform.yml
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    with:
      stacks: ${{ vars.RAYFORM_STACKS }}
      when-busy: ${{ inputs.when-busy }}
      requirements: --constraint requirements.lock .[local,aws]
      backend-url: ${{ vars.PULUMI_BACKEND_URL }}
      preview-role: ${{ vars.RAYFORM_PREVIEW_ROLE }}
      deploy-role: ${{ vars.RAYFORM_DEPLOY_ROLE }}
    secrets:
      pulumi-passphrase: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
