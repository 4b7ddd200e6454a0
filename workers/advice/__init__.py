"""From what queries need to the cheapest rollups that answer them."""
