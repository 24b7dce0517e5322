"""Records labelled attack and benign traffic between two isolated test hosts."""
