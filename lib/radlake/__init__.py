"""Multi-centre radiomics on Spark and Delta Lake."""
