title: Generating images for a caption
order: 90
like: class_images
domain: text_images
# It downloads a text encoder.
default: false
datasets: [digits_captioned]
couplings: [independent, global_ot, class_ot]
guidance: [none, cfg]
helpers:
  text: {settings: {encoder: sentence-transformers/all-MiniLM-L6-v2}}
metrics: [fd_classifier, caption_accuracy, held_out_accuracy, accuracy, precision_classifier, recall_classifier, prediction_gap, network_calls]

grids:
  main:
    sweep: {w: [1, 1.5, 2, 3, 4]}
  matched:
    caption: Global Transport from its matched source
    couplings: [global_ot]
    options: {source: matched}
    sweep: {w: [1, 1.5, 2, 3, 4]}

tables:
  matched: {caption: The standard and the matched source under CFG, grid: [main, matched], where: {guidance: cfg}, rows: [coupling, source], columns: w, metrics: [fd_classifier, fid]}
  by_w: {caption: Text conditions under CFG, grid: main, where: {guidance: cfg}, rows: [coupling], columns: w, metrics: [fd_classifier, fd_dinov2, fid]}
  following: {caption: "How often a sample has its caption's class, brightness and width", grid: main, where: {guidance: cfg}, rows: [coupling, w], metrics: [caption_accuracy, held_out_accuracy, accuracy]}
figures:
  by_w: {kind: lines, caption: "The Fréchet distance against w, with 95% intervals", grid: main, x: w, y: fd_classifier, columns: dataset, lines: coupling}
  samples: {kind: images, caption: Samples for the captions of the real images in the first row, grid: main, where: {guidance: cfg, w: [1, 2, 4]}, rows: [coupling, w]}

# Declared before any result. An effect is treatment less control. "The same" is within 10%, and "cheap" within 25%.
claims:
  - {claim: Global Transport helps text conditions under guidance, paper: Global Transport, metric: [fid, fd_dinov2, fd_classifier], grid: main,
     where: {guidance: cfg, w: [2, 3, 4]}, treatment: {coupling: global_ot}, control: {coupling: independent}, relative: true, below: 0}

tiers:
  smoke:
    grids: {main: {sweep: {w: [1, 3]}}, matched: null}
    figures: {by_w: null}
  desk:
    default: true
    datasets: [fashion_mnist_14_captioned]
  paper:
    default: true
    datasets: [imagenet_256_captioned]
    helpers: {text: {settings: {encoder: apple/DFN5B-CLIP-ViT-H-14}}}
    sample: {block: model}
    recommend: true
    compute: {step_seconds: 0.2, call_seconds: 1.0e-3}
    metrics: [fid, fd_dinov2, precision, recall, accuracy, prediction_gap, network_calls]
    grids: {main: &fine {sweep: {w: [1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 8, 10]}}, matched: *fine}
    tables:
      by_w: {rows: [w], columns: coupling, metrics: [fid, fd_dinov2]}
      following: null
    figures:
      by_w: {y: fid}
      by_w_dinov2: {kind: lines, caption: FD-DINOv2 against w, grid: main, x: w, y: fd_dinov2, columns: dataset, lines: coupling}

definitions:
  digits_captioned: {title: "scikit-learn's digits, 8 x 8, with templated captions", builtin: digits, size: 8, channels: 1, validation: 200, test: 300, templated: true}
  fashion_mnist_14_captioned: {title: "Fashion-MNIST at 14 x 14, 10,000 training images, with templated captions", builtin: fashion_mnist, size: 14, channels: 1, validation: 5000, limit: 10000, templated: true}
  imagenet_256_captioned: {title: "ImageNet, 256 x 256, with Visual Layer's captions", public: imagenet_captioned, size: 256, channels: 3, labelled: true, test: 0, classifier: microsoft/resnet-50}

public:
  imagenet_captioned:
    prepared_as: imagenet
    files:
      path: {name: imagenet, how: "Get ILSVRC 2012 from https://image-net.org and put, or link, its train and val folders here, each with one folder a class."}
      captions: {name: imagenet_captions.csv, how: "Save the captions of the Hugging Face data set visual-layer/imagenet-1k-vl-enriched here, for train and val, with the columns image_id and caption_enriched."}
    expect: {images.json: {classes: 1000, counts.train: 1281167, counts.validation: 50000}}

targets:
  transport_figure_text: [figures/text_images_by_w, figures/text_images_by_w_dinov2, figures/text_images_samples]
