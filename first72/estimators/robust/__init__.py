"""The robust estimator: a hierarchical mixture model of volunteers' sigmas, blunders and photos' difficulty."""
