# As in the CIFAR-LT papers.
_target_: tailfocus.data.augment.CropFlip
shift: 0.125
flip: ${data.flip}
