"""Track ids, camera motion, and contacts in the world."""
