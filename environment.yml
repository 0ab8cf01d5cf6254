# From the checkout:  conda env create -f environment.yml && conda activate spanbert-lite
name: spanbert-lite
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - -c constraints.txt
      - -e .[lab]
