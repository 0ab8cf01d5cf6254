"""PMR (the Pre-trained Machine Reader): pre-train question answering on Wikipedia's links."""
