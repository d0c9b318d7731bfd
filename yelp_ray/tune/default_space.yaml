backbone: [resnet50_clip.openai, convnext_tiny.in12k_ft_in1k, siglip2]
learning_rate: {log_uniform: [3.0e-6, 3.0e-4]}
