"""Scores, sampling strategies and the tag language model of Kordopatis-Zilos et al. (2016)."""
