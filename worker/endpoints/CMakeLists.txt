sandq_add_folder(sandq_executor)
sandq_embed(sandq_executor desktop_script desktop.py)
sandq_embed(sandq_executor desktop_page desktop.html)
