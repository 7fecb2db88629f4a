# ResNet-50 trained on ImageNet.
defaults: [clip_resnet50, _self_]
name: resnet50.a1_in1k
