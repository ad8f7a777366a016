_target_: tailfocus.models.convnet.ConvNet
widths: [128, 256, 512]
depth: 2
stem: 32
