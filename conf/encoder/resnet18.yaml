# ResNet-18 trained on ImageNet.
defaults: [clip_resnet50, _self_]
name: resnet18.a1_in1k
