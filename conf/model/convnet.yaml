_target_: tailfocus.models.convnet.ConvNet
widths: [32, 64, 128]
depth: 1
stem: 0
