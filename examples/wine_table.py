"""Print the wine table that ships with scikit-learn (Forina et al., UCI): 13 measurements of 178 wines."""

import sys

import numpy as np
from sklearn.datasets import load_wine

wine = load_wine()
np.savetxt(sys.stdout, wine.data, fmt="%g", delimiter=",", header=",".join(wine.feature_names), comments="")
