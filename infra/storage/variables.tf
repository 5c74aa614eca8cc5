variable "bucket" {
  description = "The new bucket's name. Left out, a unique one is made up."
  type        = string
  default     = null
}
