"""Everything that knows of Kafka or Faust's insides."""
