_target_: tailfocus.data.arrays.arrays
root: ???  # an .npz file
white: null  # in images of over 8 bits, the value that becomes 255; null finds it
twins: true  # copies and near-copies stay in one split
