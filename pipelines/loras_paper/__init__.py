"""The three studies of the LoRAS paper. A stage runs in the folder of its study."""
