"""The Inferentia and Trainium chips of EC2's instance types, from `NeuronInfo` in the EC2 API."""

from typing import NamedTuple


class Chips(NamedTuple):
    devices: int
    cores: int
    """Of all the chips together, as the Neuron runtime numbers them."""


# A Trainium2 chip has 8 cores, which the runtime joins into 4 by default.
OF_INSTANCE_TYPE = {
    "inf1.xlarge": Chips(1, 4),
    "inf1.2xlarge": Chips(1, 4),
    "inf1.6xlarge": Chips(4, 16),
    "inf1.24xlarge": Chips(16, 64),
    "inf2.xlarge": Chips(1, 2),
    "inf2.8xlarge": Chips(1, 2),
    "inf2.24xlarge": Chips(6, 12),
    "inf2.48xlarge": Chips(12, 24),
    "trn1.2xlarge": Chips(1, 2),
    "trn1.32xlarge": Chips(16, 32),
    "trn1n.32xlarge": Chips(16, 32),
    "trn2.3xlarge": Chips(1, 4),
    "trn2.48xlarge": Chips(16, 64),
}
NONE = Chips(0, 0)
