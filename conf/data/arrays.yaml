_target_: tailfocus.data.arrays.arrays
root: ???  # an .npz file
