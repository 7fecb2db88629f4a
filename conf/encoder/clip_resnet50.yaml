# ResNet-50 trained by OpenAI to match pictures with text: much the best for captions.
name: resnet50_clip.openai # Any CNN that timm knows.
file: null # Its weights, if not from the model hub.
size: null # The pictures' side in pixels. null takes the weights' own.
channels: auto # Narrow the grid to so many. auto is 256 for these weights, and otherwise all.
finetune_stages: 0
learning_rate: 2.0e-5 # Of the fine-tuned stages.
