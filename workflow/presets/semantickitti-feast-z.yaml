# FEAST-Mamba along one Z-order curve: cheaper, and no worse in our small ablation. Recommended.
extends: [semantickitti-feast]
model: {orders: [z]}
