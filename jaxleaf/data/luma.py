"""The shares of red, green and blue in a pixel's grey, as JPEG and Pillow take them (BT.601)."""

import numpy as np

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
