"""From a list of peaks and a genome to sequences and a control."""
