# A row's `set` overrides the full model's settings. Published scores are in percent, as the paper prints them.
paper: FEAST-Mamba
published_on: SemanticKITTI
published_note: The validation split, at the paper's size. Tables 5 and 6 are with all inputs.
full:
  model: {orders: [nearest, next_nearest, feature], enhancement: true}
tables:
  - title: "Table 4: inputs"
    rows:
      - name: points only
        set: {model: {camera: false, range_image: false}}
        published: {mIoU: 72.0}
      - name: points and range image, no camera  # the paper lacks this row
        needs: {model.range_image: true}
        set: {model: {camera: false}}
      - name: points, range image and camera
        needs: {model.range_image: true, model.camera: true}
        published: {mIoU: 73.2}

  - title: "Table 5: modules"
    rows:
      - name: no ordering
        set: {model: {orders: [random]}}
        published: {mIoU: 71.2}
      - name: no feature order
        set: {model: {orders: [nearest, next_nearest]}}
        published: {mIoU: 72.3}
      - name: no spatial order
        set: {model: {orders: [feature]}}
        published: {mIoU: 72.6}
      - name: no next-nearest order
        set: {model: {orders: [nearest, feature]}}
        published: {mIoU: 73.0}
      - name: no enhancement, no orthogonal loss
        needs: {model.camera: true}
        set: {model: {enhancement: false}, loss: {orthogonal_range: 0, orthogonal_points: 0}}
        published: {mIoU: 72.4}
      - name: no enhancement
        needs: {model.camera: true}
        set: {model: {enhancement: false}}
        published: {mIoU: 72.7}
      - name: full model
        published: {mIoU: 73.2}

  - title: "Table 6: orders"
    rows:
      - name: random
        set: {model: {orders: [random]}}
        published: {mIoU: 71.2}
      - name: serpentine
        set: {model: {orders: [serpentine]}}
        published: {mIoU: 71.9}
      - name: Hilbert
        set: {model: {orders: [hilbert]}}
        published: {mIoU: 72.3}
      - name: Z-order
        set: {model: {orders: [z]}}
        published: {mIoU: 72.1}
      - name: the paper's ordering
        published: {mIoU: 73.2}

  - title: The camera
    note: Not in the paper. Each difference is from the row above it.
    needs: {model.camera: true}
    scores: [miou_present, oa]
    rows:
      - name: in view, camera off
        part: in_camera_view.camera_off
      - name: in view, camera on
        part: in_camera_view.camera_on
        against: in view, camera off
      - name: all points, trained without images
        set: {model: {camera: false}}
      - name: all points, full model without images
        part: without_images
        against: all points, trained without images
