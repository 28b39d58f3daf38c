"""User input, validated and encoded once into the form that everything else works on."""
