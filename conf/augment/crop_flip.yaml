_target_: tailfocus.data.augment.CropFlip
shift: 0.0625  # of the side: 2 pixels of 32
flip: ${data.flip}
