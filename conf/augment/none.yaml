_target_: tailfocus.data.augment.CropFlip
shift: 0.0
flip: false
