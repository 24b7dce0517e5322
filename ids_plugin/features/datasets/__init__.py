"""The records of 5G-NIDD, UNSW-NB15 and NSL-KDD, made from packets."""
