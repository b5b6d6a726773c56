"""Facts that the plan is derived from. Pure: no Pulumi, no network, no clock."""
