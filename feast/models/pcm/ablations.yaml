# A row's `set` overrides the full model's settings. Published scores are in percent, as the paper prints them.
paper: Point Cloud Mamba
published_on: ScanObjectNN
published_note: >-
  The nine-layer model, at the paper's size. Its table names no dataset; we infer it from the scores.
full:
  model: {serialization: traverse}
tables:
  - title: "Table 4: orders by layer"
    rows:
      - name: Z-order
        set: {model: {serialization: z}}
        published: {OA: 86.78, mAcc: 84.67}
      - name: Hilbert
        set: {model: {serialization: [hilbert]}}
        published: {OA: 86.78, mAcc: 84.68}
      - name: xyz
        set: {model: {serialization: [xyz]}}
        published: {OA: 86.71, mAcc: 85.00}
      - name: xyz, yzx, zxy in turn
        set: {model: {serialization: [xyz, yzx, zxy]}}
        published: {OA: 86.88, mAcc: 85.11}
      - name: six traversals, then xyz, yzx, zxy
        needs: {model.name: pcm}  # with six layers, this is the full model
        set: {model: {serialization: [xyz, xzy, yxz, yzx, zxy, zyx, xyz, yzx, zxy]}}
        published: {OA: 87.10, mAcc: 85.51}
      - name: full model
        published: {OA: 87.20, mAcc: 85.54}
