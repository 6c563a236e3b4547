plugin "terraform" {
  enabled = true
  preset  = "all"
}

# The inputs are in a file for each subject, since one file would be too long to read.
rule "terraform_standard_module_structure" {
  enabled = false
}
