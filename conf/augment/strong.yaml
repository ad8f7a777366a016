_target_: tailfocus.data.augment.Strong
shift: 0.125
flip: ${data.flip}
degrees: 15.0
zoom: 0.2
colour: 0.3
erase: 0.25
